"""Start or remove a cluster that stays up, to explore with kubectl."""

import shlex

import click

from dev import tools, workloads
from dev.cluster import choose
from dev.images import EXAMPLES, NODE
from dev.shell import ROOT, DevError

NAMESPACE = "streamherd-examples"


@click.command(help=__doc__)
@click.argument("action", type=click.Choice(["up", "down"]))
@click.option("--name", default="explore", help="Clusters of different names run side by side.")
@click.option("--nodes", default=2, type=click.IntRange(1, 20))
def main(action: str, name: str, nodes: int) -> None:
    cluster = choose(name, nodes)
    if action == "down":
        cluster.down()
        return
    click.echo("Starting the cluster")
    cluster.up()
    click.echo("Installing the chart")
    cluster.install()
    click.echo("Starting Redis and the plain example")
    cluster.load_images(EXAMPLES, NODE)
    cluster.create_namespace(NAMESPACE)
    workloads.start_redis(cluster, NAMESPACE)
    cluster.apply(workloads.example(cluster, "plain"), namespace=NAMESPACE)
    cluster.kubectl("config", "set-context", "--current", "--namespace", NAMESPACE)
    path = f"{tools.program('kubectl').parent}:{tools.program('helm').parent}:{ROOT / '.venv/bin'}"
    click.echo(f"""
The cluster is up. `make down` removes it. Try:

  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))} PATH={shlex.quote(path)}:"$PATH"
  kubectl exec deploy/redis -- redis-cli -r 2000 XADD stream:notifications '*' id 1 work_ms 50 >/dev/null
  kubectl get scg --watch
  kubectl scg status notifications
  kubectl apply -f examples/library/group.yaml""")


if __name__ == "__main__":
    try:
        main()
    except DevError as error:
        raise SystemExit(str(error)) from None
