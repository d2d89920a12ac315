"""Dialog that draws the result of graph-based feature selection."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen
from PySide6.QtWidgets import QGraphicsScene, QGraphicsView, QWidget

from mammoview.gui import theme
from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import create_column, create_label

NamedEffect = tuple[str, str | None, float]
"""A feature name, the direct effect that mediates it (None if it is direct), and its p-value."""

MAX_DIRECT_EFFECTS = 40
MAX_INDIRECT_EFFECTS = 6
COLUMN_GAP_PX = 90


class EffectGraphDialog(Dialog):
    """Directed graph from indirect effects to direct effects, and from those to the target label."""

    def __init__(self, parent: QWidget, effects: Sequence[NamedEffect], target: str) -> None:
        super().__init__(parent, "Direct and indirect effects", (1000, 640))
        self.scene = QGraphicsScene(self)
        mediators = {mediator for _, mediator, _ in effects}
        direct_effects = [effect for effect in effects if effect[1] is None]
        direct_effects.sort(key=lambda effect: effect[0] not in mediators)
        self._draw_graph(direct_effects[:MAX_DIRECT_EFFECTS], effects, target)
        view = QGraphicsView(self.scene)
        view.setRenderHint(QPainter.RenderHint.Antialiasing)
        view.setAccessibleName("Graph of effects")
        view.setAccessibleDescription(
            "; ".join(
                f"{name} acts {f'through {mediator}' if mediator else 'directly'}"
                for name, mediator, _ in effects
            )
        )
        view.centerOn(0, 0)
        summary = (
            f"{len(direct_effects)} features predict the label directly (solid lines). "
            f"{len(effects) - len(direct_effects)} do so together with a related feature (dashed lines)."
        )
        if len(direct_effects) > MAX_DIRECT_EFFECTS:
            summary += (
                f" {MAX_DIRECT_EFFECTS} direct effects are drawn: "
                "those that mediate others, then the strongest."
            )
        self.setLayout(create_column(create_label(summary, wrap=True), view, self.button_box, margin=12))

    def _draw_graph(
        self, direct_effects: Sequence[NamedEffect], effects: Sequence[NamedEffect], target: str
    ) -> None:
        metrics = self.fontMetrics()
        row_height = metrics.height() + 14
        width = max((metrics.horizontalAdvance(_format_effect(effect)) for effect in effects), default=0) + 16
        top, direct_nodes = 0.0, []
        for effect in direct_effects:
            indirect_captions = [_format_effect(other) for other in effects if other[1] == effect[0]]
            if len(indirect_captions) > MAX_INDIRECT_EFFECTS:
                indirect_captions[MAX_INDIRECT_EFFECTS - 1 :] = [
                    f"and {len(indirect_captions) - MAX_INDIRECT_EFFECTS + 1} more"
                ]
            row_count = max(len(indirect_captions), 1)
            direct_nodes.append(
                self._add_node(
                    _format_effect(effect),
                    0,
                    top + row_height * (row_count - 1) / 2,
                    width,
                    theme.ACCENT_COLOR,
                )
            )
            for index, caption in enumerate(indirect_captions):
                source = self._add_node(
                    caption, -width - COLUMN_GAP_PX, top + row_height * index, width, theme.MUTED_COLOR
                )
                self._add_edge(
                    source, direct_nodes[-1], QPen(QColor(theme.MUTED_COLOR), 1, Qt.PenStyle.DashLine)
                )
            top += row_height * row_count
        target_top = min((top - row_height) / 2, 8 * row_height)
        target_node = self._add_node(
            target,
            width + COLUMN_GAP_PX,
            target_top,
            metrics.horizontalAdvance(target) + 16,
            theme.WARNING_COLOR,
        )
        for node in direct_nodes:
            self._add_edge(node, target_node, QPen(QColor(theme.ACCENT_COLOR), 1.2))

    def _add_node(self, text: str, left: float, top: float, width: float, color: str) -> QRectF:
        rect = QRectF(left, top, width, self.fontMetrics().height() + 8)
        self.scene.addRect(rect, QPen(QColor(color)), QColor(theme.CONTROL_COLOR))
        text_item = self.scene.addSimpleText(text, self.font())
        text_item.setBrush(QColor(theme.TEXT_COLOR))
        text_item.setPos(left + 8, top + 4)
        return rect

    def _add_edge(self, source: QRectF, target: QRectF, pen: QPen) -> None:
        start, end = QPointF(source.right(), source.center().y()), QPointF(target.left(), target.center().y())
        path = QPainterPath(start)
        path.cubicTo(start + QPointF(COLUMN_GAP_PX / 2, 0), end - QPointF(COLUMN_GAP_PX / 2, 0), end)
        for arrowhead_offset in (-4, 4):
            path.moveTo(end)
            path.lineTo(end + QPointF(-7, arrowhead_offset))
        self.scene.addPath(path, pen)


def _format_effect(effect: NamedEffect) -> str:
    return f"{effect[0]}   p = {effect[2]:.1g}"
