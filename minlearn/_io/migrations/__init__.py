"""Each module turns the content of a file of one format into that of the next.

They work on plain dicts, import only NumPy, and carry their own copy of any old arithmetic. So no
change to the library can alter what an old file means, and no live class knows of one. In formats
1 to 3, a dict's "record" is the name under which it was saved.
"""

from . import format1, format2, format3

STEPS = format1.migrate, format2.migrate, format3.migrate
