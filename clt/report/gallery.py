"""An audit's photos as one HTML page."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from clt.data.decoding import Viewer
from clt.data.identities import read_each
from clt.errors import UserError
from clt.report.markup import mark, opening, text
from clt.store.files import write_output

TITLE, MOST_PHOTOS = "clt audit", 500
FIGURE = '<figure class="photo">{}<figcaption>{}</figcaption><p>{}</p></figure>'
THUMBNAIL = Viewer(200, crop_mode="border", border=(255, 255, 255))


def write_gallery(suspects: Sequence[Mapping[str, Any]], path: Path) -> None:
    shown, figures = suspects[:MOST_PHOTOS], []
    for each, view in zip(shown, read_each(THUMBNAIL, [each["path"] for each in shown]), strict=True):
        name, label, suggested = (text(each[key]) for key in ("path", "label", "suggested"))
        caption = f"Labelled {label}<br>Looks like {suggested}, {each['suggested_probability']:.0%}"
        figures.append(FIGURE.format(_image(view), caption, name))
    introduction = (
        f"<p>The model takes {len(suspects):,} of its photos for another class, when it has not seen them. "
        f"Here are the {len(shown):,} that it is surest of, as their files are now. It may be wrong.</p>"
    )
    page = f'{opening(TITLE)}{introduction}<div class="figures">{"".join(figures)}</div>'
    write_output(path, page.encode(), mark(TITLE))


def _image(view: Tensor | UserError) -> str:
    if isinstance(view, UserError):
        return "<p>This file is gone.</p>"
    Image.fromarray(view.numpy()).save(content := io.BytesIO(), "JPEG", quality=85)
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}">'
