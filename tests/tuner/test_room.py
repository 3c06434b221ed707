from concurrent.futures import ThreadPoolExecutor, wait

from tuner.engine.room import Room


def test_a_need_waits_until_it_fits_or_is_the_only_one():
    room = Room(10)

    def visit(need):
        with room.taken(need):
            return need

    with ThreadPoolExecutor() as threads:
        with room.taken(6):
            assert threads.submit(visit, 4).result(60) == 4
            larger = [threads.submit(visit, need) for need in (5, 11)]
            assert not wait(larger, 0.1).done
        assert [each.result(60) for each in larger] == [5, 11]
