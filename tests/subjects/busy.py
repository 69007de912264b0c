"""busy.py MILLISECONDS: formats, hashes, sorts, parses and compresses."""

import json
import sys
import time
import zlib

print("ready", flush=True)
end = time.monotonic() + int(sys.argv[1]) / 1000
while time.monotonic() < end:
    index = {f"key {number}": number for number in range(5000)}
    text = json.dumps(sorted(index))
    json.loads(zlib.decompress(zlib.compress(text.encode())))
