import grading_rig
import pytest


@pytest.fixture(scope="session")
def grade():
    return grading_rig.judge("match").grade
