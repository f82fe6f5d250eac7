"""Finite channels, each stored in the way that its structure allows."""

from channels.forms.banded import Banded
from channels.forms.dense import Dense
from channels.forms.form import Form
from channels.forms.reading import read_matrix

__all__ = ["Banded", "Dense", "Form", "read_matrix"]
