"""Application state and workflow, without Qt. The window displays this state and calls its methods.

Each piece of state has one owner, which subscribes only to the owners listed before it:

    Worklist           the studies, the displayed images, the active image and the undo histories
    LibraryManager     the libraries that are searched, and their builds and edits
    SearchCoordinator  the search options and the active image's gallery
    AnnotationEditor   the selected annotation, and edits to annotations
    FindingList        the study's findings, measured and linked across views
    MatchBrowser       the gallery's grouping and thumbnails, and the open match
    LibraryEvaluator   the scores of the current options on the library
    CaseNavigator      the displayed library case and the sequence of cases
    Quiz               the current practice round

`session.py` connects them. `studies/analysis.py`, which the API shares, leads from an image to its matches.
"""
