"""Writes `glyphs/`, a folder of symbols: the letters A to H in the 12 DejaVu fonts that come with Matplotlib."""

from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

FONTS = [each for each in Path(matplotlib.get_data_path(), "fonts/ttf").glob("DejaVu*") if "Display" not in each.name]

for letter in "ABCDEFGH":
    (folder := Path("glyphs", letter)).mkdir(parents=True, exist_ok=True)
    for font in FONTS:
        picture = Image.new("L", (96, 96), "white")
        ImageDraw.Draw(picture).text((48, 48), letter, "black", ImageFont.truetype(font, 64), anchor="mm")
        picture.save(folder / f"{font.stem}.png")
