"""What a conversion imports, which only a new process can show."""

import json
import subprocess
import sys

FRAMEWORKS = {"torch", "transformers", "tensorflow", "mxnet", "ml_dtypes"}
_SCRIPT = "import json, sys, hubconv; hubconv.convert(**json.loads(sys.argv[1])); print(*sys.modules)"


def imported_to_convert(recipe, source, out="out", no_verify=True, **options):
    arguments = json.dumps({"recipe": recipe, "source": str(source), "out": out, "no_verify": no_verify, **options})
    return set(subprocess.check_output([sys.executable, "-c", _SCRIPT, arguments], text=True).split())
