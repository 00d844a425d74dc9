#version 450
// y = A * x for a sparse matrix in compressed rows.
layout(local_size_x = 64) in;

layout(binding = 0) readonly buffer RowStarts { uint rowStarts[]; };
layout(binding = 1) readonly buffer Columns { uint columns[]; };
layout(binding = 2) readonly buffer Values { float values[]; };
layout(binding = 3) readonly buffer X { float x[]; };
layout(binding = 4) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Params { uint rows; };

void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= rows) return;

    float sum = 0.0;
    for (uint k = rowStarts[row]; k < rowStarts[row + 1]; k++) {
        sum += values[k] * x[columns[k]];
    }
    y[row] = sum;
}
