"""The screening hanging protocol: four views, the prior, each pair, and then each single view."""

from mammoview.images.view_selection import get_pairing_key, get_reading_order_key
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.worklist import HangingLayout, Worklist

ProtocolStep = tuple[HangingLayout, OpenImage]


def step_hanging_protocol(worklist: Worklist, offset: int) -> None:
    """Move `offset` steps from the displayed layout, wrapping around at either end."""
    if not worklist.active_image:
        return
    steps = _build_protocol_steps(worklist)
    active_pairing_key = get_pairing_key(worklist.active_image.mammogram.header)

    def is_step_displayed(step: ProtocolStep) -> bool:
        hanging, open_image = step
        contains_active_image = {
            "one": open_image is worklist.active_image,
            "pair": get_pairing_key(open_image.mammogram.header) == active_pairing_key,
        }
        return hanging == worklist.hanging and contains_active_image.get(hanging, True)

    current_index = next((index for index, step in enumerate(steps) if is_step_displayed(step)), 0)
    hanging, open_image = steps[(current_index + offset) % len(steps)]
    worklist.activate_image(open_image.mammogram)
    worklist.set_hanging(hanging, temporary=True)


def _build_protocol_steps(worklist: Worklist) -> list[ProtocolStep]:
    views = sorted(
        worklist.current_images, key=lambda open_image: get_reading_order_key(open_image.mammogram.header)
    )
    pairs: dict[object, OpenImage] = {}
    for open_image in views:
        pairs.setdefault(get_pairing_key(open_image.mammogram.header), open_image)
    steps: list[ProtocolStep] = [("four", views[0])]
    if worklist.has_prior:
        steps.append(("prior", views[0]))
    if len(pairs) > 1:
        steps += [("pair", open_image) for open_image in pairs.values()]
    return steps + [("one", open_image) for open_image in views]
