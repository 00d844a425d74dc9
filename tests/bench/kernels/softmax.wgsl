// The softmax of each row, by one group.
@group(0) @binding(0) var<uniform> columns: u32;
@group(0) @binding(1) var<storage, read> logits: array<f32>;
@group(0) @binding(2) var<storage, read_write> shares: array<f32>;

const THREADS = 64u;
var<workgroup> partial: array<f32, THREADS>;

fn combine(thread: u32, value: f32, adds: bool) -> f32 {
    partial[thread] = value;
    workgroupBarrier();
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        if thread < half {
            let a = partial[thread];
            let b = partial[thread + half];
            partial[thread] = select(max(a, b), a + b, adds);
        }
        workgroupBarrier();
    }
    return workgroupUniformLoad(&partial[0]);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group.x * columns;
    var peak = -1e30f;
    for (var i = thread; i < columns; i += THREADS) { peak = max(peak, logits[row + i]); }
    peak = combine(thread, peak, false);
    var sum = 0f;
    for (var i = thread; i < columns; i += THREADS) { sum += exp(logits[row + i] - peak); }
    sum = combine(thread, sum, true);
    for (var i = thread; i < columns; i += THREADS) { shares[row + i] = exp(logits[row + i] - peak) / sum * f32(columns); }
}
