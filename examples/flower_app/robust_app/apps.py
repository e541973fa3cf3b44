"""Clients fit one linear model to their own rows. Client 0 sends -10 times its update."""

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from stablemean.flower import StableMean

TRUTH = np.linspace(-1, 1, 50)
client = ClientApp()
server = ServerApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    number = int(context.node_config["client"])
    rng = np.random.default_rng(number)
    X = rng.standard_normal((500, len(TRUTH)))
    y = X @ TRUTH + rng.normal(0, 0.5, len(X))
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    update = X.T @ (y - X @ weights) / len(X) * (-10 if number == 0 else 1)
    content = {
        "arrays": ArrayRecord([weights + update]),
        "metrics": MetricRecord({"num-examples": len(X)}),
    }
    return Message(RecordDict(content), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    nodes, rounds = int(context.run_config["nodes"]), int(context.run_config["rounds"])
    strategy = StableMean(min_train_nodes=nodes, min_available_nodes=nodes, fraction_evaluate=0.0)
    result = strategy.start(grid, ArrayRecord([np.zeros_like(TRUTH)]), num_rounds=rounds)
    error = np.linalg.norm(result.arrays.to_numpy_ndarrays()[0] - TRUTH) / np.linalg.norm(TRUTH)
    excluded = [metrics["excluded-clients"] for metrics in result.train_metrics_clientapp.values()]
    print(f"Clients excluded in each round: {excluded}. Relative error of the model: {error:.3f}")
