"""Prints an SVG chart of the speed-ups in the output of `kiln bench --baseline FILE --json`."""

import argparse
import json
import statistics
from html import escape
from pathlib import Path
from typing import Any

PANELS = {"speedup_20": "Inference, 2²⁰ rows", "train_speedup_18": "Training step, 2¹⁸ rows"}
MEAN = "geometric mean"
LEFT, TOP, ROW, PANEL, LONGEST_BAR = 130, 72, 24, 320, 260
INK, FAINT, BAR, MEAN_BAR = "#1f2328", "#59636e", "#e8833a", "#b4500f"


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(content)}</text>'


def panel(left: int, title: str, ratios: list[float], unit: float) -> list[str]:
    """Bars start at zero, and a dashed line marks the baseline."""
    shapes = [text(left, TOP - 12, title, 'font-weight="600"')]
    for row, ratio in enumerate(ratios):
        y = TOP + row * ROW
        colour = MEAN_BAR if row == len(ratios) - 1 else BAR
        shapes.append(f'<rect x="{left}" y="{y + 3}" width="{ratio * unit:.1f}" height="{ROW - 6}" fill="{colour}"/>')
        shapes.append(text(left + max(ratio, 1) * unit + 6, y + 16, f"{ratio:.2f}x"))
    bottom = TOP + len(ratios) * ROW
    shapes.append(f'<path d="M{left + unit:.1f} {TOP}V{bottom}" stroke="{INK}" stroke-dasharray="3 3"/>')
    shapes.append(text(left + unit, bottom + 15, "1x", f'text-anchor="middle" fill="{FAINT}"'))
    return shapes


def chart(results: dict[str, Any], baseline: str) -> str:
    columns = {title: [result[key] for result in results.values()] for key, title in PANELS.items()}
    for ratios in columns.values():
        ratios.append(statistics.geometric_mean(ratios))
    unit = LONGEST_BAR / max(1, *(max(ratios) for ratios in columns.values()))
    names = [*results, MEAN]
    width, height = LEFT + len(columns) * PANEL, TOP + len(names) * ROW + 28
    title = f"kiln's speed-up over {baseline}, {next(iter(results.values()))['device']}"
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        f' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}" role="img">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" rx="6" fill="white"/>',
        text(16, 28, title, 'font-size="16" font-weight="600"'),
    ]
    shapes += [text(LEFT - 10, TOP + row * ROW + 16, name, 'text-anchor="end"') for row, name in enumerate(names)]
    for index, (heading, ratios) in enumerate(columns.items()):
        shapes += panel(LEFT + index * PANEL, heading, ratios, unit)
    return "\n".join([*shapes, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--baseline-name", default="tiny-cuda-nn")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    lacking = [name for name, result in results.items() if not PANELS.keys() <= result.keys()]
    if lacking or not results:
        parser.error(f"every workload needs {' and '.join(PANELS)}; they are missing from {lacking or 'the file'}")
    print(chart(results, arguments.baseline_name))


if __name__ == "__main__":
    main()
