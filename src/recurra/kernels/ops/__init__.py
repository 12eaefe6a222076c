"""Fixed loops that do not depend on a cell, each with the checked function that calls it."""
