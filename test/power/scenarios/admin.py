"""Making, changing and removing topics: each is whole or not at all, and stays once it is done."""

from dataclasses import dataclass

from box import Box, require
from scenario import SMALL, History, Scenario, Step, lines, text


@dataclass
class Making(Scenario):
    def prepare(self, box: Box) -> None:
        """Not even the data directory is there."""

    def check(self, box: Box, history: History) -> None:
        if not box.has_topic("t"):
            require(not history.did("make"), "the topic is gone")
            return
        least = 5 if history.did("grow") else 2
        require(box.partitions("t") >= least, "partitions are gone")
        require(not box.records("t"), "a record is invented")
        value = box.run("tank-config t --value retention.segments.count").output.strip()
        allowed = {"7": not history.did("configure"), "9": history.began("configure")}
        require(allowed.get(value), f"the setting is {value}")


@dataclass
class Removal(Scenario):
    def prepare(self, box: Box) -> None:
        box.run(f"tank-mktopic t other {SMALL}")
        box.run("tank-append t", text(lines(0, 30)))

    def check(self, box: Box, history: History) -> None:
        if box.has_topic("t"):
            require(not history.did("remove"), "the topic is back")
            require([each.value for each in box.records("t")] == lines(0, 30),
                    "half the topic is left")


ALL: list[Scenario] = [
    Making("topic-make", [
        Step("make", "tank-mktopic t -p 2 -c retention.segments.count=7 --if-not-exists"),
        Step("grow", "tank-mktopic t --grow -p 5"),
        Step("configure", "tank-config t retention.segments.count=9")]),
    Removal("topic-remove", [Step("remove", "tank-rmtopic t --if-exists")]),
]
