"""Hides Apple's GPU from torch, which has no variable for that, and imports no torch to do so."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader


class _Loader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        module.is_available = lambda: False


class _Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "torch.backends.mps":
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder)
