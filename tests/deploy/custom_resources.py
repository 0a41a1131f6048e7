"""Minimal CRDs for KubeRay and the Prometheus Operator.

Each declares only the fields that the chart uses, with the names and types of those projects' APIs, so strict
validation rejects a misplaced field. Pod templates are unconstrained here, and are validated as Pods.
"""

_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
_SCALARS = {str: "string", int: "integer", bool: "boolean"}

_GROUP = {"rayStartParams": _STRINGS, "template": _OPEN}
_RULE = {"alert": str, "record": str, "expr": str, "for": str, "labels": _STRINGS, "annotations": _STRINGS}
_SPECS = {
    ("ray.io", "RayService"): {
        "serveConfigV2": str,
        "upgradeStrategy": {"type": str},
        "rayClusterConfig": {
            "rayVersion": str,
            "authOptions": {"mode": str},
            "enableInTreeAutoscaling": bool,
            "autoscalerOptions": {"idleTimeoutSeconds": int, "securityContext": _OPEN, "env": [_OPEN]},
            "headGroupSpec": _GROUP | {"serviceType": str},
            "workerGroupSpecs": [
                _GROUP | {"groupName": str, "replicas": int, "minReplicas": int, "maxReplicas": int}
            ],
        },
    },
    ("monitoring.coreos.com", "ServiceMonitor"): {
        "selector": {"matchLabels": _STRINGS},
        "endpoints": [
            {
                "port": str,
                "path": str,
                "interval": str,
                "authorization": {"credentials": {"name": str, "key": str}},
                "relabelings": [{"action": str, "targetLabel": str, "replacement": str}],
            }
        ],
    },
    ("monitoring.coreos.com", "PrometheusRule"): {"groups": [{"name": str, "rules": [_RULE]}]},
}


def _build_schema(shape):
    if shape in (_OPEN, _STRINGS):
        return shape
    if isinstance(shape, list):
        return {"type": "array", "items": _build_schema(shape[0])}
    if isinstance(shape, dict):
        return {"type": "object", "properties": {name: _build_schema(part) for name, part in shape.items()}}
    return {"type": _SCALARS[shape]}


def generate_definitions():
    for (group, kind), spec in _SPECS.items():
        plural = f"{kind.lower()}s"
        version = {
            "name": "v1",
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": _build_schema({"spec": spec})},
        }
        yield {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [version],
            },
        }
