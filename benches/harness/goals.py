"""Sets results against their shapes' targets."""

from collections.abc import Iterator

from .results import Reading, Result

RATIO = "the fastest peer's time over ours"


def ratio(result: Result) -> Reading | None:
    if not (result.ours and result.peers):
        return None
    times_as_fast = min(peer.seconds for peer in result.peers) / result.ours.seconds
    return Reading(RATIO, times_as_fast, least=result.shape.least_ratio)


def readings(result: Result, results: dict[str, Result]) -> Iterator[Reading]:
    """All but the ratio."""
    target, ours = result.shape.target, result.ours
    base = results.get(target.get("against", ""))
    if ours and base and base.ours:
        name, times = base.shape.name, ours.seconds / base.ours.seconds
        if "speed" in target:
            yield Reading(f"speed over that of `{name}`", 1 / times, least=target["speed"])
        else:
            yield Reading(f"time over that of `{name}`", times, target["times"])
    if ours and "ms" in target:
        yield Reading("whole process, ms", 1000 * ours.seconds, target["ms"])
    if ours and "peak_mib" in target:
        yield Reading("peak MiB", ours.peak_mib, target["peak_mib"])
    if ours and result.peers and target.get("less_memory"):
        least = min(peer.least_peak_mib for peer in result.peers)
        note = f"({ours.peak_mib:.0f} / {least:.0f} MiB)"
        yield Reading("memory over the least of any peer", ours.peak_mib / least, 1, note)
    yield from result.readings
