"""The patches and plugins that connect gdlab to nbgrader."""
