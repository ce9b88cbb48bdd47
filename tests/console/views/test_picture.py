from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from remit.analysis.values import Edge
from remit.console.views.picture import HEIGHT, MOST_AGENTS, WIDTH, draw

AGENTS = list("abcdefg")
PAIRS = st.lists(st.tuples(st.sampled_from(AGENTS), st.sampled_from(AGENTS)), unique=True)


@given(PAIRS)
def test_every_agent_and_edge_is_drawn_and_no_two_agents_overlap(pairs):
    picture = draw(AGENTS, [Edge(*pair) for pair in pairs])
    assert list(picture.corners) == AGENTS
    assert [(arrow.edge.parent, arrow.edge.child) for arrow in picture.arrows] == pairs
    for x, y in picture.corners.values():
        assert 0 <= x <= picture.width - WIDTH and 0 <= y <= picture.height - HEIGHT
    for (x, y), (other_x, other_y) in combinations(picture.corners.values(), 2):
        assert abs(x - other_x) >= WIDTH or abs(y - other_y) >= HEIGHT


@given(PAIRS)
def test_without_a_cycle_parents_stand_to_the_left(pairs):
    edges = [Edge(parent, child) for parent, child in pairs if parent > child]
    corners = draw(AGENTS, edges).corners
    assert all(corners[edge.parent][0] < corners[edge.child][0] for edge in edges)


def test_too_much_to_read_is_not_drawn():
    assert draw([str(n) for n in range(MOST_AGENTS + 1)], []) is None
