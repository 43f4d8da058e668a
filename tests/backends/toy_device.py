"""The toy backend's device probe. It finds a GPU of the arch that $TOY_VISIBLE_DEVICES names."""

import json
import os
import sys
from pathlib import Path

device = None
if "TOY_VISIBLE_DEVICES" in os.environ:
    device = {"name": "Toy One", "arch": os.environ["TOY_VISIBLE_DEVICES"], "driver": "7"}
Path(sys.argv[1]).write_text(json.dumps(device))
