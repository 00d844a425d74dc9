#version 450
// Escape times of the Mandelbrot set.
layout(local_size_x = 8, local_size_y = 8) in;

layout(binding = 0) writeonly buffer Image { uint image[]; };
layout(push_constant) uniform Params { vec2 origin; float scale; uint width; uint height; uint limit; };

void main() {
    uvec2 pixel = gl_GlobalInvocationID.xy;
    if (pixel.x >= width || pixel.y >= height) return;

    vec2 c = origin + vec2(pixel) * scale;
    vec2 z = vec2(0.0);
    uint n = 0;
    for (; n < limit; n++) {
        z = vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        if (dot(z, z) > 4.0) break;
    }
    image[pixel.y * width + pixel.x] = n;
}
