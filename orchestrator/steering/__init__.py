"""Goals, budgets and adaptive sampling: what a driver asks, between dispatches, about its plan."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warpsweep.campaign.campaign import Campaign
    from warpsweep.driver.lease import Tenure
    from warpsweep.driver.ledger import Ledger
    from warpsweep.driver.loop import Controls


class Steering:
    """That of a campaign with a fixed plan, which needs none. No method may keep a slot waiting."""

    role: str | None = None  # the only one whose runs may start

    def begin(self, ledger: "Ledger", tenure: "Tenure") -> bool:
        """Whether there is anything to run."""
        counts = ledger.board.counts()
        return bool(counts["pending"] + counts["running"])

    def step(self, controls: "Controls") -> bool:
        """Called before each dispatch. True if the queue is empty only until advice arrives."""
        return False

    def revise(self, snapshot: dict[str, Any]) -> dict[str, Any]:
        """The progress to show, given that of the runs planned so far."""
        return snapshot

    def end(self, state: str, message: str | None) -> tuple[str, str | None]:
        """How the campaign ended, given how its loop did."""
        return state, message

    def close(self) -> None:
        """Called however the loop ended."""


def steering_for(campaign: "Campaign") -> Steering:
    if not (campaign.spec.is_paced or campaign.spec.budget):
        return Steering()
    from warpsweep.steering.helm import Helm

    return Helm(campaign)
