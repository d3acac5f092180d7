def moved(position, push):
    return position + 0.2 * push
