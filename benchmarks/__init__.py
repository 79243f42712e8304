"""Times hubconv beside the least that the same work could take. docs/performance.md gives the method."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))  # for `support`, which has the Hub and the corpus
