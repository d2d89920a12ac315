"""A dark theme for reading rooms, with a colorblind-safe palette."""

from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

PANEL_COLOR = "#1c1f23"
BASE_COLOR = "#121417"
CONTROL_COLOR = "#2c3036"
BORDER_COLOR = "#3d434b"
TEXT_COLOR = "#d5d9de"
MUTED_COLOR = "#969ea8"
ACCENT_COLOR = "#56b4e9"
WARNING_COLOR = "#f0c25a"
PATHOLOGY_COLORS = {"malignant": "#f08a4b", "benign": "#56b4e9", "normal": "#b9c0c8"}
SERIES_COLORS = ("#56b4e9", "#e69f00", "#009e73", "#f0e442", "#cc79a7", "#d55e00", "#d5d9de")

_STYLE_SHEET = f"""
QToolTip {{
    color: {TEXT_COLOR}; background: {CONTROL_COLOR}; border: 1px solid {BORDER_COLOR}; padding: 4px;
}}
QToolBar {{ border: none; spacing: 2px; padding: 2px 4px; }}
QToolButton {{ border: 1px solid transparent; border-radius: 3px; padding: 3px 6px; }}
QToolButton[framed="true"] {{ border-color: {BORDER_COLOR}; }}
QToolButton:hover {{ background: {CONTROL_COLOR}; }}
QToolButton:checked {{ background: #24465c; border-color: #35688a; }}
QToolButton:focus {{ border-color: {ACCENT_COLOR}; }}
QToolButton::menu-indicator {{ image: none; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QToolBar QToolButton {{ padding: 3px 2px; }}
#qt_toolbar_ext_button {{ background: {MUTED_COLOR}; padding: 0; }}
QCheckBox::indicator:unchecked {{
    border: 1px solid {MUTED_COLOR}; border-radius: 2px; width: 12px; height: 12px;
}}
QStatusBar::item {{ border: none; }}
QLabel[tone="muted"] {{ color: {MUTED_COLOR}; }}
QLabel[tone="warning"] {{ color: {WARNING_COLOR}; }}
QLabel[tone="heading"] {{ font-weight: 600; }}
#banner {{ background: #3a3018; }}
"""


def apply_theme(application: QApplication) -> None:
    """Apply the Fusion style, the dark palette and the style sheet to `application`."""
    role = QPalette.ColorRole
    palette = QPalette(QColor(CONTROL_COLOR), QColor(PANEL_COLOR))
    for roles, color in (
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), TEXT_COLOR),
        ((role.Base,), BASE_COLOR),
        ((role.AlternateBase,), PANEL_COLOR),
        ((role.Highlight, role.Accent), "#2f6a90"),
        ((role.HighlightedText,), "#ffffff"),
        ((role.PlaceholderText,), MUTED_COLOR),
        ((role.Link,), ACCENT_COLOR),
    ):
        for color_role in roles:
            palette.setColor(color_role, QColor(color))
    for color_role in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor("#7a828c"))
    application.setStyle("Fusion")
    application.setPalette(palette)
    application.setStyleSheet(_STYLE_SHEET)
