"""The functions that a notebook calls: `check`, `progress`, `hand_in`, `share` and `my_work`."""
