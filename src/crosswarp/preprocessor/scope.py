"""One file under the preprocessor."""

from crosswarp.preprocessor.project import Scope

__all__ = ["Scope"]
