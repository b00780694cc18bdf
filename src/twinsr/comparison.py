"""Pictures for judging by eye: the same detail from several methods, side by side."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_CROP, _ZOOM, _CAPTION, _GAP = 160, 3, 28, 6


def zoomed_comparison(pictures: dict[str, np.ndarray]) -> np.ndarray:
    """Captioned crops of RGB uint8 pictures, taken where the last one has the most fine detail."""
    last = list(pictures.values())[-1]
    height, width = min(_CROP, last.shape[0]), min(_CROP, last.shape[1])
    detail = np.abs(cv2.Laplacian(cv2.cvtColor(last, cv2.COLOR_RGB2GRAY), cv2.CV_32F))
    by_corner = cv2.blur(detail, (width, height), anchor=(0, 0))[: 1 - height or None, : 1 - width or None]
    top, left = np.unravel_index(by_corner.argmax(), by_corner.shape)

    panel = width * _ZOOM + _GAP
    sheet = Image.new("RGB", (panel * len(pictures) - _GAP, height * _ZOOM + _CAPTION), "white")
    for index, (caption, picture) in enumerate(pictures.items()):
        crop = picture[top : top + height, left : left + width].repeat(_ZOOM, 0).repeat(_ZOOM, 1)
        sheet.paste(Image.fromarray(crop), (index * panel, _CAPTION))
        ImageDraw.Draw(sheet).text((index * panel + 4, 4), caption, "black", ImageFont.load_default(18))
    return np.asarray(sheet)
