"""Dialog that compares all feature selection methods on the current feature set and label."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPen, QPixmap
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from mammoview.gui import theme
from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import create_button, create_column, create_label, create_row, format_tooltip
from mammoview.selection.methods import SELECTION_METHODS
from mammoview.session.formatting import SELECTION_LABEL_TITLES, capitalize_first
from mammoview.session.search.library_evaluator import EvaluationRequest
from mammoview.session.session import Session

if TYPE_CHECKING:
    from mammoview.evaluation.method_evaluation import MethodEvaluation

COLUMN_TITLES = ("Method", "Precision at 15", "95% interval", "Features", "Storage", "Query", "Fitting")
METHOD_NAMES = tuple(SELECTION_METHODS)


class MethodComparisonDialog(Dialog):
    """Score table and precision-recall plot, filled in as each method is evaluated on a worker."""

    def __init__(self, parent: QWidget, request: EvaluationRequest, session: Session) -> None:
        super().__init__(parent, "Compare selection methods", (860, 700))
        self._request, self._search, self._jobs = request, session.search, session.jobs
        self.pending_methods = list(METHOD_NAMES)
        self._curves: dict[int, pg.PlotCurveItem] = {}
        options = request.options
        self._heading_text = (
            f"{'Whole-image' if options.whole else 'Region'} lookup on {options.features} features, "
            f"scored for {SELECTION_LABEL_TITLES[options.label].lower()} with each query's patient held out."
        )
        self.heading_label = create_label(self._heading_text, wrap=True)

        self.table = QTableWidget(len(METHOD_NAMES), len(COLUMN_TITLES))
        self.table.setAccessibleName("Methods")
        self.table.setHorizontalHeaderLabels(COLUMN_TITLES)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.table.setTabKeyNavigation(False)
        self.table.setWordWrap(False)
        self.table.setShowGrid(False)
        header = self.table.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Fixed)
        header.resizeSection(0, self.fontMetrics().horizontalAdvance("m") * 16)
        for index, method in enumerate(SELECTION_METHODS.values()):
            item = QTableWidgetItem(_create_legend_icon(_create_pen(index)), method.title)
            item.setToolTip(method.description)
            self.table.setItem(index, 0, item)
        self.table.setFixedHeight(self.table.verticalHeader().length() + header.sizeHint().height() + 4)

        self.plot = pg.PlotWidget(background=theme.BASE_COLOR, enableMenu=False)
        self.plot.setAccessibleName("Precision against recall, for each method")
        self.plot.setLabels(left="Precision", bottom="Recall")
        for axis_name in ("left", "bottom"):
            self.plot.getAxis(axis_name).enableAutoSIPrefix(False)
        self.plot.setMouseEnabled(False, False)
        self.plot.hideButtons()
        self.status_label = create_label(tone="muted")
        self.pause_button = create_button("Stop", self._toggle_pause)
        self.accept_button = self.add_accept_button("Use this method", self._apply_selected_method)
        self.setLayout(
            create_column(
                self.heading_label,
                self.table,
                self.plot,
                create_row(self.pause_button, self.status_label, None, self.button_box),
                margin=12,
            )
        )
        self.table.itemSelectionChanged.connect(self._highlight_selected_curve)
        self.table.selectRow(METHOD_NAMES.index(options.method or "none"))
        self.finished.connect(lambda: self._jobs.cancel_jobs("methods"))
        self._evaluate_next_method()

    def _evaluate_next_method(self) -> None:
        self.pause_button.setVisible(bool(self.pending_methods))
        self.pause_button.setText("Stop")
        if not self.pending_methods:
            self.status_label.clear()
            return
        name, options = self.pending_methods[0], self._request.options
        if name != options.method:
            options = replace(options, method=name, parameters=())
        title = f"Measuring {SELECTION_METHODS[name].title}"
        self.status_label.setText(f"{title} ({METHOD_NAMES.index(name) + 1} of {len(METHOD_NAMES)})…")
        self._jobs.submit_job(
            "methods",
            replace(self._request, options=options).evaluate_library,
            partial(self._on_method_evaluated, METHOD_NAMES.index(name)),
            title=title,
            on_error=partial(self._on_method_failed, METHOD_NAMES.index(name)),
            on_cancel=self._on_cancelled,
        )

    def _on_method_evaluated(self, index: int, evaluation: MethodEvaluation) -> None:
        score = evaluation.precision
        cells = (
            f"{score.value:.3f}",
            f"{score.low:.2f} to {score.high:.2f}",
            f"{len(evaluation.selected_features)} of {evaluation.total_feature_count}",
            self.locale().formattedDataSize(evaluation.storage_bytes, 1),
            f"{1000 * evaluation.query_seconds:.2f} ms",
            f"{evaluation.fit_seconds:.2f} s",
        )
        for column_index, text in enumerate(cells, 1):
            self.table.setItem(index, column_index, QTableWidgetItem(text))
        if not self._curves and score.chance is not None:
            self.heading_label.setText(f"{self._heading_text} Chance is {score.chance:.2f}.")
            pen = pg.mkPen(theme.MUTED_COLOR, style=Qt.PenStyle.DotLine)
            self.plot.addLine(y=score.chance, pen=pen, label="chance", labelOpts={"position": 0.05})
        self._curves[index] = pg.PlotCurveItem(
            evaluation.recall_at_k, evaluation.precision_at_k, antialias=True
        )
        self.plot.addItem(self._curves[index])
        self._highlight_selected_curve()
        self.pending_methods.pop(0)
        self._evaluate_next_method()

    def _on_method_failed(self, index: int, cause: str) -> None:
        item = QTableWidgetItem(capitalize_first(cause))
        item.setToolTip(format_tooltip([item.text()]))
        item.setForeground(QColor(theme.WARNING_COLOR))
        self.table.setItem(index, 1, item)
        self.table.setSpan(index, 1, 1, len(COLUMN_TITLES) - 1)
        self.pending_methods.pop(0)
        self._evaluate_next_method()

    def _toggle_pause(self) -> None:
        if self._jobs.is_busy("methods"):
            self._jobs.abort_job("methods")
        else:
            self._evaluate_next_method()

    def _on_cancelled(self) -> None:
        self.status_label.setText("Stopped.")
        self.pause_button.setText("Resume")

    def _highlight_selected_curve(self) -> None:
        for index, curve in self._curves.items():
            curve.setPen(_create_pen(index, 3.5 if index == self.table.currentRow() else 1.3))

    def _apply_selected_method(self) -> None:
        name = METHOD_NAMES[self.table.currentRow()]
        if name != self._request.options.method:
            self._search.set_options(method=name, parameters=())


def _create_pen(index: int, width: float = 2) -> QPen:
    style = (Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine, Qt.PenStyle.DotLine)[index % 3]
    pen: QPen = pg.mkPen(theme.SERIES_COLORS[index % len(theme.SERIES_COLORS)], width=width, style=style)
    return pen


def _create_legend_icon(pen: QPen) -> QIcon:
    pixmap = QPixmap(16, 16)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setPen(pen)
        painter.drawLine(0, 8, 16, 8)
    return QIcon(pixmap)
