"""TC-MAF: inspection from good parts alone, in colour and geometry. docs/methods.md describes it."""

import sys

# Nothing here is compiled, but torch would load Triton, which prints pages of leak warnings when the program ends.
sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
