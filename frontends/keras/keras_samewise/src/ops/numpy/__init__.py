"""`keras.ops.numpy`. Keras derives the functions that are not here from those that are."""

from .creation import *  # noqa: F403
from .elementwise import *  # noqa: F403
from .movement import *  # noqa: F403
from .products import *  # noqa: F403
from .reductions import *  # noqa: F403
