"""What a fitted model can show of itself. All of it works from predictions, whatever the terms."""
