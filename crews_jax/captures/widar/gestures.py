"""What a Widar 3.0 gesture id means. It depends on the date and the user, as the data set's README lists them."""

_BASIC = ("push_pull", "sweep", "clap", "slide")
_HORIZONTAL = ("draw_o_h", "draw_zigzag_h", "draw_n_h", "draw_triangle_h", "draw_rectangle_h")
_VERTICAL = ("draw_o_v", "draw_zigzag_v", "draw_n_v")
_DIGITS = tuple(f"draw_{digit}" for digit in "1234567890")

GESTURES = _BASIC + _HORIZONTAL + _VERTICAL + _DIGITS

# For each date: the room, and the gestures from id 1 on, for all users or by user.
_DATES: dict[int, tuple[int, tuple[str, ...] | dict[str, tuple[str, ...]]]] = {
    20181109: (1, _BASIC + _VERTICAL[1:]),
    20181112: (1, _DIGITS),
    20181115: (1, _BASIC[:3] + _VERTICAL),
    20181116: (1, _DIGITS),
    20181117: (2, _BASIC[:3] + _VERTICAL),
    20181118: (2, _BASIC[:3] + _VERTICAL),
    20181121: (1, _BASIC[3:] + _HORIZONTAL),
    20181127: (2, _BASIC[3:] + _HORIZONTAL),
    20181128: (2, _BASIC[:3] + _HORIZONTAL[:3]),
    20181130: (1, _BASIC + _HORIZONTAL),
    20181204: (2, _BASIC + _HORIZONTAL),
    20181205: (2, {"2": _HORIZONTAL, "3": _BASIC[3:] + _HORIZONTAL}),
    20181208: (2, {"2": _BASIC, "3": _BASIC[:3]}),
    20181209: (2, {"2": _BASIC[:1], "6": _BASIC + _HORIZONTAL[:2]}),
    20181211: (3, _BASIC + _HORIZONTAL[:2]),
}
ROOMS = {date: room for date, (room, _) in _DATES.items()}


def gesture_name(date: int, user: str, gesture_id: int) -> str | None:
    """The gesture, or None if that user has no such id on that date."""
    listed = _DATES[date][1] if date in _DATES else ()
    gestures = listed.get(user, ()) if isinstance(listed, dict) else listed
    if gestures == _DIGITS and gesture_id == 0:  # the README's id for the digit 0; the files use 10
        gesture_id = 10
    return gestures[gesture_id - 1] if 1 <= gesture_id <= len(gestures) else None
