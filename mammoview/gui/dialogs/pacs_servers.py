"""Dialog for editing the saved PACS servers."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtWidgets import (
    QDialogButtonBox,
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QSpinBox,
    QWidget,
)

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.dialogs.conflict import ConflictDialog
from mammoview.gui.widgets import (
    create_button,
    create_column,
    create_combo_box,
    create_row,
    create_tool_button,
    select_combo_value,
)
from mammoview.pacs.errors import PacsError
from mammoview.pacs.servers import PacsServer, load_servers, remove_server, save_server
from mammoview.session.jobs import JobScheduler
from mammoview.values import ProgressCallback
from mammoview.values.merge import ConflictError, Resolution

_TEST_JOB_KEY = "server test"
_TEXT_FIELD_NAMES = ("name", "address", "calling_ae", "user", "ca_file", "certificate_file", "key_file")
_FILE_FIELD_TITLES = {
    "ca_file": "TLS authority",
    "certificate_file": "Client certificate",
    "key_file": "Client key",
}


class PacsServersDialog(Dialog):
    """Form for a server's address, TLS files and login, with a connection test."""

    def __init__(
        self,
        parent: QWidget,
        jobs: JobScheduler,
        servers: Mapping[str, PacsServer],
        on_changed: Callable[[], object],
    ) -> None:
        super().__init__(parent, "PACS servers", (600, 620))
        self._jobs, self._servers, self._on_changed, self._is_open = jobs, servers, on_changed, True
        self.server_combo = create_combo_box("Saved servers", {})
        self.remove_button = create_button("Remove", self._remove_server)
        self.text_edits = {name: QLineEdit() for name in _TEXT_FIELD_NAMES}
        self.text_edits["address"].setPlaceholderText(
            "dicom://AETITLE@HOST:PORT, dicoms://… for TLS, or https://…"
        )
        self.text_edits["ca_file"].setPlaceholderText("Those that the system trusts")
        self.method_combo = create_combo_box(
            "Retrieve by", {"auto": "C-GET, or else C-MOVE", "get": "C-GET", "move": "C-MOVE"}
        )
        self.login_combo = create_combo_box(
            "Login", {"none": "None", "password": "User and password", "token": "Token"}
        )
        self.secret_edit = QLineEdit(
            echoMode=QLineEdit.EchoMode.Password, placeholderText="Stored in the keyring"
        )
        self.senders_edit = QLineEdit(placeholderText="AETITLE@HOST, …")
        self.port_spin_box = QSpinBox(minimum=1, maximum=65535)
        self.timeout_spin_box = QDoubleSpinBox(minimum=0.1, maximum=3600, decimals=1, suffix=" s")
        self.status_view = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.status_view.setAccessibleName("Status")
        self.test_button = create_button("Save and &test", partial(self._save_server, test=True))
        self.save_button = create_button("&Save", self._save_server)
        for button in (self.test_button, self.save_button):
            self.button_box.addButton(button, QDialogButtonBox.ButtonRole.ActionRole)
        self.test_button.setDefault(True)
        server_row = create_row(self.server_combo, self.remove_button, stretch=0)
        self.setLayout(
            create_column(
                server_row, self._create_form(), self.status_view, self.button_box, margin=12, stretch=2
            )
        )
        self.server_combo.activated.connect(self._populate_form)
        self.login_combo.currentIndexChanged.connect(self._on_login_changed)
        self.finished.connect(self._on_closed)
        self._populate_servers(next(iter(servers), ""))

    def _create_form(self) -> QFormLayout:
        form, text_edits = QFormLayout(), self.text_edits
        fields: dict[str, QWidget] = {
            "Name": text_edits["name"],
            "Address": text_edits["address"],
            "Calling AE title": text_edits["calling_ae"],
            "Retrieve by": self.method_combo,
            "Port for C-MOVE": self.port_spin_box,
            "Other senders": self.senders_edit,
            "Timeout": self.timeout_spin_box,
            "Login": self.login_combo,
            "User": text_edits["user"],
            "Password or token": self.secret_edit,
        }
        for title, field in fields.items():
            field.setAccessibleName(title)
            form.addRow(title, field)
        for name, title in _FILE_FIELD_TITLES.items():
            text_edits[name].setAccessibleName(title)
            browse_button = create_tool_button("…", f"Choose the file: {title}")
            browse_button.clicked.connect(lambda *_, name=name: self._prompt_for_file(name))
            form.addRow(title, create_row(text_edits[name], browse_button))
        return form

    def _prompt_for_file(self, name: str) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self, _FILE_FIELD_TITLES[name], "", "PEM (*.pem *.crt *.key);;All files (*)"
        )
        if path:
            self.text_edits[name].setText(path)

    def _populate_servers(self, selected_name: str) -> None:
        self.server_combo.clear()
        for name in (*self._servers, ""):
            self.server_combo.addItem(name or "New server", name)
        select_combo_value(self.server_combo, selected_name)
        self._populate_form()

    def _populate_form(self) -> None:
        self._jobs.cancel_jobs(_TEST_JOB_KEY)
        saved_server = self._servers.get(self.server_combo.currentData())
        server = saved_server or PacsServer  # The class holds the defaults.
        for name, field in self.text_edits.items():
            field.setText(getattr(server, name, ""))
        select_combo_value(self.method_combo, server.method)
        select_combo_value(self.login_combo, server.login)
        self.port_spin_box.setValue(server.receive_port)
        self.timeout_spin_box.setValue(server.timeout)
        self.senders_edit.setText(", ".join(server.senders))
        self.secret_edit.clear()
        self.status_view.clear()
        self.remove_button.setEnabled(saved_server is not None)
        self._on_login_changed()

    def _on_login_changed(self) -> None:
        self.text_edits["user"].setEnabled(self.login_combo.currentData() == "password")
        self.secret_edit.setEnabled(self.login_combo.currentData() != "none")

    def _save_server(self, *, test: bool = False) -> None:
        """Save the form, then test the connection if `test`.

        The test requires saving first, because secrets are only read from the keyring.
        """
        try:
            server = PacsServer(
                **{name: field.text().strip() for name, field in self.text_edits.items()},
                method=self.method_combo.currentData(),
                receive_port=self.port_spin_box.value(),
                senders=tuple(filter(None, map(str.strip, self.senders_edit.text().split(",")))),
                login=self.login_combo.currentData(),
                timeout=self.timeout_spin_box.value(),
            )
            if server.name != self.server_combo.currentData() and server.name in self._servers:
                raise PacsError(f"another server is already named {server.name!r}")
        except PacsError as error:
            return self._report_error(str(error))
        secret = self.secret_edit.text() or None
        on_finished = partial(self._test_connection, server) if test else partial(self._set_status, "Saved.")
        base_server = self._servers.get(self.server_combo.currentData())
        self._submit_change(partial(save_server, server, secret, base=base_server), server.name, on_finished)

    def _remove_server(self) -> None:
        self._submit_change(
            partial(remove_server, self.server_combo.currentData()), "", partial(self._set_status, "Removed.")
        )

    def _submit_change(
        self, change: Callable[..., object], selected_name: str, on_finished: Callable[[], object]
    ) -> None:
        """Run `change` on a worker, prompting the user if it conflicts with another window's change."""

        def apply_change(progress: ProgressCallback) -> dict[str, PacsServer] | str:
            try:
                change()  # A keyring may ask to be unlocked.
            except ConflictError as error:
                return str(error)
            return load_servers()

        def resolve_conflict(resolution: Resolution) -> None:
            self._submit_change(partial(change, resolution=resolution), selected_name, on_finished)

        def on_applied(servers: dict[str, PacsServer] | str) -> None:
            if isinstance(servers, str):
                if self._is_open:
                    return ConflictDialog(self, servers, resolve_conflict).open()
                return self._report_error(servers.rstrip("."))
            self._on_changed()
            if self._is_open:
                self._servers = servers
                self._populate_servers(selected_name)
                on_finished()

        self._jobs.submit_job(
            "server settings",
            apply_change,
            on_applied,
            on_error=self._report_error,
            let_running_job_finish=True,
            is_write=True,
        )

    def _test_connection(self, server: PacsServer) -> None:
        def run_test(progress: ProgressCallback) -> str:
            from mammoview.pacs.connection_test import check_connection

            return "\n".join(check_connection(server, progress).messages)

        self._set_status("Saved. Testing the connection… Closing this cancels the test.")
        self._jobs.submit_job(
            _TEST_JOB_KEY,
            run_test,
            self._set_status,
            title="Testing the connection",
            on_error=self._set_status,
        )

    def _report_error(self, cause: str) -> None:
        (self._set_status if self._is_open else self._jobs.error_reported.emit)(
            f"The server was not changed: {cause}."
        )

    def _set_status(self, text: str) -> None:
        self.status_view.setPlainText(text)

    def _on_closed(self) -> None:
        self._is_open = False
        self._jobs.cancel_jobs(_TEST_JOB_KEY)
