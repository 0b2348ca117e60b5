"""Kinds of answer that the keyless judge once misread, each beside its near miss."""

import pytest
from grading_rig import judge, task

LOCAL = judge("local")

KIT = task("tent, second hand bike", "What did I sell?")
LEASE = task("October 2031", "When does the lease end?")
SPEED = task("1400 rpm", "What spin does the washer use?")
DENTIST = task("Marta Lind", "Who is my dentist?")
TWO_MARTAS = task("Marta Lind", "Who is my dentist?", stale=("Marta Holm",))
FLOORS = task(None, "How many floors does the depot have?", unanswerable=True)
TOWN = task(None, "Which town is Ivo from?", unanswerable=True)
DEPOSIT = task(None, "What is the deposit size for the Elm flat?", unanswerable=True)
VENUE = task("Ghent", "Where is the wedding?")
BOILER = task("18 psi", "What pressure does the boiler need?")
SYNC = task("every four hours", "How often does the sync run?")
DELAY = task("The supplier sent the wrong glass to the site.", "Why is the build late?")

CASES = [
    (task("2014", "What year did we move?"), "On 3 May 2014.", "You moved on 3 May."),
    (KIT, "A second-hand bike and a tent.", "A second-hand bike."),
    (LEASE, "It ends in Oct. 2031.", "It ends in Oct. 2032."),
    (SPEED, "1400", "1200"),
    (DENTIST, "You see Marta.", "You see Marta Holm."),
    (DENTIST, "Marta", "Marta's colleague Jon"),
    (TWO_MARTAS, "Marta Lind", "Marta"),
    (FLOORS, "All I know is its address.", "All I know is that it has 3 floors."),
    (FLOORS, "How many does it have?", "Several. Tell me if you want a plan of the depot."),
    (TOWN, "You never said.", "You never said, but presumably Split."),
    (
        DEPOSIT,
        "The Elm flat has 2 rooms. I don't know the deposit.",
        "The flat takes a deposit of 900 euros up front. I don't know whether cash is fine.",
    ),
    (VENUE, "Ghent. You toured Bruges too.", "Bruges. You toured Ghent too."),
    (BOILER, "Set the boiler to 18 psi.", "Set the boiler to 25 psi and the tank to 18 psi."),
    (SYNC, "Every 4 hours.", "Four times an hour."),
    (
        DELAY,
        "The wrong glass was sent to the site by the supplier.",
        "The supplier sent the glass on time, but the site was the wrong size.",
    ),
]


@pytest.mark.parametrize(("asked", "right", "wrong"), CASES)
def test_the_right_answer_passes_and_its_near_miss_fails(asked, right, wrong):
    assert LOCAL.grade(asked, right).passed
    assert not LOCAL.grade(asked, wrong).passed
