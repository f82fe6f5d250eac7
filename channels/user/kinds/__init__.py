"""The kinds of model that the constructors build on: one number, a design, a composition."""
