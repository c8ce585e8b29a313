"""Draws the headline as a bar chart in SVG."""

from dataclasses import dataclass

from .catalog import BATCH_PEERS
from .figures import Figures
from .report import TOOL_NAMES, duration

WIDTH, ROW, TOP = 640, 30, 36
BARS_LEFT, LONGEST_BAR = 180, 390
# Mid tones, which can be read on white and on black.
INK, OURS, PEER = "#737d89", "#2f81f7", "#8c959f"


@dataclass(frozen=True)
class Bar:
    label: str
    seconds: float
    paint: str


def headline_chart(about: str, run: Figures, watch: Figures) -> str:
    solid = 'fill="{}"'.format
    peers = [Bar(TOOL_NAMES[it], run.seconds(TOOL_NAMES[it]), solid(PEER)) for it in BATCH_PEERS]
    wanted = [
        Bar("joinflow run", run.seconds("joinflow"), solid(OURS)),
        Bar("joinflow watch --once", watch.seconds("joinflow"), solid(OURS)),
        *sorted(peers, key=lambda bar: bar.seconds),
        Bar("Only copying the bytes", run.seconds("Floor"), f'fill="none" stroke="{PEER}"'),
    ]
    bars = [bar for bar in wanted if bar.seconds]
    longest = max(bar.seconds for bar in bars)
    title = f"Joining {about}"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{WIDTH}" '
        f'height="{TOP + ROW * len(bars)}" font-family="system-ui, sans-serif" font-size="14" '
        f'fill="{INK}">',
        f"<title>{title}</title>",
        f'<text x="2" y="18" font-weight="600">{title}</text>',
        *(_draw(bar, TOP + ROW * at, longest) for at, bar in enumerate(bars)),
        "</svg>\n",
    ]
    return "\n".join(lines)


def _draw(bar: Bar, top: int, longest: float) -> str:
    length = round(LONGEST_BAR * bar.seconds / longest)
    return (
        f'<text x="{BARS_LEFT - 10}" y="{top + 15}" text-anchor="end">{bar.label}</text>'
        f'<rect x="{BARS_LEFT}" y="{top}" width="{length}" height="20" rx="2" {bar.paint}/>'
        f'<text x="{BARS_LEFT + length + 8}" y="{top + 15}" font-weight="600">'
        f"{duration(bar.seconds)}</text>"
    )
