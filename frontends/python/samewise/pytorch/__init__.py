"""The backend of `torch.compile`. Unlike the rest of Samewise, this imports PyTorch."""

from ._backend import backend as backend
from ._reporting import FallbackWarning as FallbackWarning
from ._reporting import explain as explain
