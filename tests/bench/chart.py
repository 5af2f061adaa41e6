"""A bar chart of pods per second, as SVG."""

from html import escape

COLOURS = {"stock": "#8c8c8c", "decide": "#1769aa", "floor": "#b9d7ee", "advise": "#d9822b"}
LABELS = {"stock": "stock", "decide": "decide", "floor": "bare Bindings", "advise": "advise"}
WIDTH, LEFT, BAR, GAP, TOP = 760, 260, 13, 12, 64


def draw(title, results):
    shown = {name: results[name]["bursts"] for name in COLOURS if name in results}
    rates = [burst["pods_per_second"] for bursts in shown.values() for burst in bursts.values()]
    scale = (WIDTH - LEFT - 50) / max(rates)
    parts = [_text(12, 22, f"Pods bound per second: {title}", 'font-size="15" font-weight="bold"')]
    for position, name in enumerate(shown):
        x = LEFT + position * 80 + 30 * (position > 2)
        parts += [_bar(x, 36, BAR, name), _text(x + BAR + 5, 47, LABELS[name])]
    y = TOP
    for workload in next(iter(shown.values())):
        row = {name: bursts[workload] for name, bursts in shown.items() if workload in bursts}
        parts.append(_text(LEFT - 10, y + BAR * len(row) / 2 + 4, workload, 'text-anchor="end"'))
        for name, burst in row.items():
            rate = burst["pods_per_second"]
            parts.append(_bar(LEFT, y, rate * scale, name))
            parts.append(
                _text(LEFT + rate * scale + 5, y + BAR - 3, f"{rate:.0f}", 'font-size="11"')
            )
            y += BAR
        y += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}"'
            ' font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _bar(x, y, width, name):
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR - 1}" fill="{COLOURS[name]}"/>'


def _text(x, y, text, attributes=""):
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>'
