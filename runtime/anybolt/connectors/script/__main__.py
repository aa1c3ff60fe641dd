"""What `script:` runs."""

from anybolt.connectors.script.bolt import ScriptBolt
from anybolt.connectors.script.spout import ScriptSpout
from anybolt_client._runner import Runner
from anybolt_client._session import Session
from anybolt_client.component import Component


class SpoutOrBolt(Component):
    """Only the handshake says which."""

    def _runner_for(self, session: Session) -> Runner:
        return (ScriptSpout() if session.role == "spout" else ScriptBolt())._runner_for(session)


SpoutOrBolt().run()
