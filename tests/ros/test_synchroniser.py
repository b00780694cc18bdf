from hypothesis import given
from hypothesis import strategies as st

from twinsr.ros.synchroniser import Synchroniser

FRAMES = st.sets(st.integers(0, 9))


@given(FRAMES, FRAMES, st.integers(-16, 16), st.randoms())
def test_every_pair_is_found_in_order_however_the_topics_interleave(lefts, rights, lag, random):
    synchroniser, queues = Synchroniser(abs(lag)), [sorted(lefts), sorted(rights)]
    sides = random.sample([0] * len(lefts) + [1] * len(rights), len(lefts) + len(rights))
    pairs = []
    for side in sides:
        frame = queues[side].pop(0)
        pairs.append(synchroniser.add(side, 33 * frame + lag * side, (side, frame)))
    both = sorted(lefts & rights)
    assert list(filter(None, pairs)) == [((0, frame), (1, frame)) for frame in both]
    assert synchroniser.unpaired >= sum(frame < max(both, default=0) for frame in lefts ^ rights)


def test_a_silent_camera_costs_no_memory_and_time_may_start_again():
    synchroniser = Synchroniser()
    assert not any(synchroniser.add(0, stamp, "left") for stamp in range(100, 200))
    assert synchroniser.unpaired == 90
    assert synchroniser.add(1, 1, "right") is None and synchroniser.add(0, 1, "left") == ("left", "right")
    assert synchroniser.unpaired == 100
