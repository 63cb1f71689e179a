"""Asks TensorBoard's hyperparameter plugin for its table of a folder of runs."""

import json
import sys

from google.protobuf.json_format import MessageToDict
from tensorboard import context
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

if __name__ == "__main__":
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(sys.argv[1]).Reload()
    provider = data_provider.MultiplexerDataProvider(runs, sys.argv[1])
    backend = backend_context.Context(base_plugin.TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(
        allowed_statuses=api_pb2.Status.values(), slice_size=100
    )
    answer = list_session_groups.Handler(context.RequestContext(), backend, "", request).run()
    table = {
        group.name: {
            "settings": MessageToDict(group)["hparams"],
            "metrics": {metric.name.tag: metric.value for metric in group.metric_values},
        }
        for group in answer.session_groups
    }
    json.dump(table, sys.stdout)
