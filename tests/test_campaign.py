import pytest
import table_campaign
from campaign import is_sound, judge


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_a_slice_of_the_random_campaign_finds_no_fault(first):
    verdicts = {seed: judge(seed) for seed in range(first, first + 50)}
    assert {seed: verdict for seed, verdict in verdicts.items() if not is_sound(verdict)} == {}
    assert list(verdicts.values()).count("solved") >= 35


@pytest.mark.parametrize(("seed", "verdict"), [(1738, "refused"), (3760, "solved"), (3957, "solved")])
def test_the_hardest_seeds_of_the_campaign(seed, verdict):
    """Separation past the digits of e^η, free coefficients on their bounds, and a flat objective."""
    assert judge(seed) == verdict


@pytest.mark.parametrize("seed", range(8))
def test_a_slice_of_the_campaign_on_tables_finds_no_fault(seed):
    assert table_campaign.judge(seed) == []
