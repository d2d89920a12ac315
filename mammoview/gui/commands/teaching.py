"""The quiz commands of the Library menu."""

from mammoview.gui.commands.command import CommandContext, MenuEntry, define_command
from mammoview.gui.commands.predicates import has_library
from mammoview.gui.dialogs.teaching import QuizResultsDialog, QuizSetupDialog
from mammoview.session.session import Session


def can_commit_answer(session: Session) -> bool:
    """Return whether the current quiz answer can be submitted."""
    return session.teaching.can_commit


def is_round_active(session: Session) -> bool:
    """Return whether a quiz round is in progress."""
    return bool(session.teaching.current_round and not session.teaching.current_round.is_finished)


@define_command("practise", "&Practise on known cases…", "Ctrl+U", has_library)
def start_practice(context: CommandContext) -> None:
    """Open the setup dialog for a quiz on the searched libraries."""
    if library_set := context.session.library_manager.library_set:
        QuizSetupDialog(context.window, context.session.teaching, library_set, context.session.jobs).open()


@define_command("commit", "Commit the answer", "Ctrl+Return; Ctrl+Enter", can_commit_answer)
def commit_answer(context: CommandContext) -> None:
    """Submit the answer to the current quiz case."""
    context.session.teaching.commit_answer()


@define_command("finish round", "Finis&h the round", "Ctrl+End", is_round_active)
def finish_round(context: CommandContext) -> None:
    """End the current quiz round."""
    context.session.teaching.finish_round()


@define_command("practice results", "Practice results…", "Ctrl+Alt+Y")
def show_results(context: CommandContext) -> None:
    """Open the saved quiz results."""
    QuizResultsDialog(context.window, context.session.teaching.result_store).open()


ENTRIES: tuple[MenuEntry, ...] = (start_practice, commit_answer, finish_round, show_results)
