"""One graph of a product, from pixels to score: features, the branches' maps, the rule, and what was taught."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edged.arrays import Array
from edged.model.kinds import KINDS
from edged.model.manifest import GraphName
from edged.model.thresholds import Aim
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion.features import Features, join, of_rows
from edged_export.fusion.product import Product
from edged_export.fusion.rule import Maps, Rule, scores
from edged_export.fusion.teaching.defects import Defects
from edged_export.fusion.teaching.teach import Material, Taught, teach


@dataclass(frozen=True)
class Scorer:
    product: Product
    path: GraphName
    rule: Rule
    taught: Taught | None = None
    untaught_defect_scores: Array | None = None

    @classmethod
    def fit(
        cls,
        product: Product,
        path: GraphName,
        rule: Rule,
        defects: Defects | None,
        kinds: Sequence[str],
        aim: Aim,
        *,
        learns: bool,
    ) -> Self:
        untaught = cls(product, path, rule)
        if defects is None and product.calibrating.all():
            return untaught
        good = untaught._for_teaching(product.features, product.unseen_maps[path])
        bad, defect_kinds, defect_scores = of_rows(good, np.empty(0, int)), [], None
        if defects:
            maps = product.maps(path, defects.features)
            bad = untaught._for_teaching(defects.features, maps) | {"marked": defects.marked}
            defect_kinds = [part.picture.kind if part.picture.is_named else None for part in defects.parts]
            defect_scores = scores(rule, maps)
        material = Material(good, product.calibrating, bad, defect_kinds, product.encoder.on_part, product.encoder.grid)
        return cls(product, path, rule, teach(material, kinds, aim, may_change_scores=learns), defect_scores)

    @property
    def is_changed_by_teaching(self) -> bool:
        return self.taught is not None and self.taught.lesson.changes_scores

    def freeze(self) -> bytes:
        graph = Graph()
        features = self.product.freeze_features(graph, self.path)
        outputs = self.rule.freeze(graph, self.product.freeze_maps(graph, self.path, features))
        if self.taught:
            part = {
                "rows": graph("Concat", *(features[name] for name in self.product.modalities(self.path)), axis=1),
                "heat": graph("Reshape", outputs["map"], [-1]),
            }
            if "visible" in features:
                part["visible"] = features["visible"]
            learnt = self.taught.lesson.freeze(graph, part)
            if self.is_changed_by_teaching:
                outputs["map"] = graph("Reshape", learnt["heat"], self.product.encoder.grid)
                outputs["score"] = graph("ReduceMax", learnt["heat"], keepdims=0)
            if KINDS in learnt:
                outputs[KINDS] = learnt[KINDS]
        return graph.serialise(outputs)

    def scores(self, features: Features) -> Array:
        """Step by step, as in fitting: what the frozen graph must agree with."""
        maps = self.product.maps(self.path, features)
        if self.taught and self.is_changed_by_teaching:
            return np.asarray(self.taught.lesson.heat(self._for_teaching(features, maps)).max(1))
        return scores(self.rule, maps)

    def calibration_scores(self) -> tuple[Array, Array]:
        """The scores of good parts that nothing was fitted on, and the peaks of their maps."""
        if self.taught and self.is_changed_by_teaching:
            peaks = self.taught.good_heat[self.product.calibrating].max(1)
            return peaks, peaks
        outputs = run_nodes(self.rule.freeze, self.product.held_out[self.path])
        return outputs["score"].ravel(), outputs["map"].max((1, 2))

    def _for_teaching(self, features: Features, maps: Maps) -> Features:
        heat = run_nodes(self.rule.freeze, maps)["map"]
        parts = {"rows": join(features, self.product.modalities(self.path)), "heat": heat.reshape(len(heat), -1)}
        return parts | {name: values for name, values in features.items() if name == "visible"}
