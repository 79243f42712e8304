"""One package for each format, imported only when used.

A format has some of these parts: `files` (`recognises`), `names` (its tables), `read` (`detect`, `read`), `write`
(`refusals`, `plan`, `stored`) and `run` (`open_source`, `open_release`). Beside them lies what formats share.
"""
