#!/usr/bin/env python3
"""A command tool: arguments as JSON on stdin, the answer on stdout."""

import json
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

zone = json.load(sys.stdin)["zone"]
try:
    now = datetime.now(ZoneInfo(zone))
except LookupError, OSError, ValueError:
    sys.exit(f"{zone!r} is not a time zone")
print(json.dumps({"zone": zone, "time": f"{now:%H:%M}", "day": f"{now:%A}"}))
