    // One point of the grid for each thread.
    int point = GROUP * THREADS + THREAD;
    if (point >= THREAD_COUNT) return;
    {% for name, extent in grid %}
    int {{ name }} = {{ "point" if loop.last else "take(point, %d)" % extent }};
    {% endfor %}
    {% for name in unwalked %}
    int {{ name }} = 0;
    {% endfor %}
