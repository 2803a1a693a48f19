"""Which planner serves each primitive. Views and concatenation are the builder's own."""

from framefit.inference.compiler.builder import Planner
from framefit.inference.compiler.dense import DenseLayer
from framefit.inference.compiler.kernels.attention import plan_attention
from framefit.inference.compiler.kernels.convolution import plan_convolution, plan_pooling
from framefit.inference.compiler.kernels.custom import plan_custom
from framefit.inference.compiler.kernels.dense import plan_dense
from framefit.inference.compiler.kernels.elementwise import plan_elementwise
from framefit.inference.compiler.kernels.estimators import plan_couple, plan_descend
from framefit.inference.compiler.kernels.ordering import plan_argsort, plan_partition, plan_scatter, plan_suppress
from framefit.inference.compiler.kernels.reduction import plan_reduction
from framefit.inference.compiler.kernels.sampling import plan_gather, plan_resample
from framefit.inference.compiler.kernels.vectors import plan_product, plan_vector_product
from framefit.inference.graph.custom import Custom
from framefit.inference.graph.estimators import Couple, Descend
from framefit.inference.graph.movement import Gather, Pad
from framefit.inference.graph.ordering import Argsort, Partition, Scatter, Suppress
from framefit.inference.graph.reductions import MatMul, Reduce, SoftmaxStatistics, Statistics
from framefit.inference.graph.resampling import Resample
from framefit.inference.graph.transformers import Attention, StoredProduct
from framefit.inference.graph.value import Elementwise
from framefit.inference.graph.windows import Convolution, Pooling

PLANNERS: dict[type, Planner] = {
    Argsort: plan_argsort,
    Attention: plan_attention,
    Scatter: plan_scatter,
    Suppress: plan_suppress,
    Convolution: plan_convolution,
    Couple: plan_couple,
    Custom: plan_custom,
    DenseLayer: plan_dense,
    Descend: plan_descend,
    Elementwise: plan_elementwise,
    Gather: plan_gather,
    MatMul: plan_product,
    Pad: plan_resample,
    Partition: plan_partition,
    Pooling: plan_pooling,
    Reduce: plan_reduction,
    Resample: plan_resample,
    SoftmaxStatistics: plan_reduction,
    Statistics: plan_reduction,
    StoredProduct: plan_vector_product,
}
