"""Controllers that connect the session to dialogs and to the viewer."""
