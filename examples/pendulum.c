/* An exported policy swings a pendulum up, with no Python.
 *
 *   quickstudy train Pendulum-v1 --steps 5000 --out runs/pendulum
 *   quickstudy export runs/pendulum policy.c
 *   cc -std=c99 -O2 -I. examples/pendulum.c policy.c -lm -o pendulum && ./pendulum
 */

#include <math.h>
#include <stdio.h>

#include "policy.h"

#define PI 3.14159265358979
#define GRAVITY 10.0 /* with a rod of 1 kg and 1 m, as in Gymnasium's Pendulum-v1 */
#define TOP_SPEED 8.0
#define SECONDS_PER_STEP 0.05

int main(void)
{
    double angle = 3.0, speed = 0.0, total = 0.0; /* radians from the top */

    printf("seconds   angle   speed  torque\n");
    for (int step = 0; step < 200; step++) {
        const float observation[POLICY_OBSERVATION_SIZE] = {(float)cos(angle), (float)sin(angle), (float)speed};
        float torque;

        policy_act(observation, &torque);

        if (step % 10 == 0) printf("%7.1f %7.2f %7.2f %7.2f\n", step * SECONDS_PER_STEP, angle, speed, torque);
        total -= angle * angle + 0.1 * speed * speed + 0.001 * torque * torque;
        speed += (1.5 * GRAVITY * sin(angle) + 3.0 * torque) * SECONDS_PER_STEP;
        speed = fmax(-TOP_SPEED, fmin(TOP_SPEED, speed));
        angle = remainder(angle + speed * SECONDS_PER_STEP, 2 * PI);
    }
    const int upright = fabs(angle) < 0.3 && fabs(speed) < 1.0;
    printf("Return %.1f, and the pendulum is %s.\n", total, upright ? "upright" : "not balanced");
    return !upright;
}
